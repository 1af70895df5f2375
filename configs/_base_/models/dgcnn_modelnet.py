# As in its authors' PyTorch code and in ModelNet-C.
_base_ = "../schedules/sgd_250e.py"

model = dict(
    type="Classifier",
    backbone=dict(type="DGCNN", neighbors=20),
    head=dict(bias=(False, True), slope=0.2),
)
