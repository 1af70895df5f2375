_base_ = ["plain_pointmae_shapenetpart.py", "_base_/methods/adaptpoint.py"]
