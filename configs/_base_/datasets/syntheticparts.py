_base_ = "synthetic.py"

test_evaluator = dict(type="PartIoU", convention="standard")
when_composed = dict(
    variants=["parts"],
    model=dict(type="PartSegmenter", head=dict(num_parts=25)),
    train_cfg=dict(max_epochs=12),
)
