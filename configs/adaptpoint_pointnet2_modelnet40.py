_base_ = ["plain_pointnet2_modelnet40.py", "_base_/methods/adaptpoint.py"]
