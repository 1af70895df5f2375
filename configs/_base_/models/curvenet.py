# As in its authors' code.
model = dict(type="Classifier", backbone=dict(type="CurveNet"), head=dict(widths=(512,)))
