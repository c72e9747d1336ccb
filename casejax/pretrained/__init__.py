"""Pretrained encoders of the BERT family, from Hugging Face or a folder. They need the extra `pretrained`."""
