_base_ = ["plain_pointnext_modelnet40.py", "_base_/methods/robust.py"]

_base_.merge(_base_.pop("recipe"))
# PointWOLF already stretches and shifts.
data_preprocessor = dict(train_transforms=[dict(type="ShufflePoints")])
