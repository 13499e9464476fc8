"""How long can the context grow before the model stops finding what is in it?"""
