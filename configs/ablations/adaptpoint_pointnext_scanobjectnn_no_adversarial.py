_base_ = "../adaptpoint_pointnext_scanobjectnn.py"

method = dict(adversarial=False)
