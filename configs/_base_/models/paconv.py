# On DGCNN's widths, as in its authors' code.
model = dict(type="Classifier", backbone=dict(type="PAConv"), head=dict(), init="kaiming_normal")
