# As in its authors' code.
model = dict(
    type="PartSegmenter",
    backbone=dict(
        type="PAConv",
        widths=(64, 64, 64, 64, 64),
        neighbors=30,
        edge_stem=True,
        score_widths=(16, 16, 16),
        score_offset=0,
        full_geometry=True,
        mean_pooling=False,
    ),
    head=dict(type="PartHead", category=dict(slope=0), dropout=(0.4, 0.4, 0)),
    init="kaiming_normal",
)
