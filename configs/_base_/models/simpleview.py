# As in its authors' code and in ModelNet-C.
model = dict(
    type="Classifier", backbone=dict(type="SimpleView"), head=dict(widths=(128,), bias=True)
)
