_base_ = ["plain_pointnext_synthetic.py", "_base_/methods/adaptpoint.py"]
