_base_ = "robust.py"

# PointWOLF already stretches and shifts.
data_preprocessor = dict(train_transforms=[dict(type="ShufflePoints")])
