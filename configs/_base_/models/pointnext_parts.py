# The classifier's encoder under a decoder.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="PointNeXt", width=32),
    head=dict(type="DecoderPartHead", min_width=64),
)
