# Single-scale, as in ModelNet-C.
model = dict(type="Classifier", backbone=dict(type="RSCNN"), head=dict(), init="kaiming_backbone")
