# As in its authors' code.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="PointBERT"),
    head=dict(
        type="PartHead",
        decoder=dict(type="PointBERTDecoder"),
        category=dict(type="OneHotCategory"),
        widths=(128,),
        dropout=(0.5,),
        bias=True,
    ),
)
