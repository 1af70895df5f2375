# The single-scale classifier's encoder under a decoder. It has no published counterpart.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="PointNet2", grouping="ssg", centers=(512, 128)),
    head=dict(type="DecoderPartHead"),
)
