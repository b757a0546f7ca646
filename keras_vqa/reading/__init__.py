"""Pretrained VQA models at work: reading questions, and keeping what they made of them."""
