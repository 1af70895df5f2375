_base_ = "plain_pointnext_scanobjectnn.py"

model = dict(type="AdversarialTraining", reach=0.05, steps=5, task=_base_.pop("model"))
