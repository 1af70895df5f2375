_base_ = ["dgcnn_parts.py", "../schedules/sgd_250e.py"]

train_cfg = dict(max_epochs=200)
data_preprocessor = dict(train_transforms=[dict(type="ShufflePoints")])
