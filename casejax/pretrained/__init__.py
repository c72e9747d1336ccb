"""Pretrained encoders (BERT, RoBERTa, ModernBERT), from Hugging Face or a folder. They need the extra `pretrained`."""
