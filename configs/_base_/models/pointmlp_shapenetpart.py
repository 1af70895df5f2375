_base_ = ["pointmlp_parts.py", "../schedules/adam_halving_350e.py"]
