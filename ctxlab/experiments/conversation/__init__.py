"""Which history policy keeps the facts of a long conversation, and what does it cost?"""
