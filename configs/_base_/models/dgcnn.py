# As in its authors' PyTorch code and in ModelNet-C.
model = dict(
    type="Classifier",
    backbone=dict(type="DGCNN", neighbors=20),
    head=dict(bias=(False, True), slope=0.2),
)
