"""The systems that the paper compares CASE with. `casejax.systems` names them."""
