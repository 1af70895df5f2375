# Without T-Nets, as in the RSMix paper.
model = dict(
    type="Classifier",
    backbone=dict(type="PointNet", early=(64, 64), late=(64, 128, 1024), t_nets=False),
    head=dict(bias=True, dropout=(0, 0.3), smoothing=0),
    init="xavier_uniform",
    norm_eps=1e-3,
)
