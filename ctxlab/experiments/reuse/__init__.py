"""How much of a layout does a real prefix cache reuse, and what does that save?"""
