_base_ = ["plain_pointnext_modelnet40.py", "_base_/methods/adaptpoint.py"]
