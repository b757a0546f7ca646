"""Pretrained towers, and the hub that they come from."""
