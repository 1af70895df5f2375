_base_ = "synthetic.py"

test_evaluator = dict(type="PartIoU", convention="standard")
