"""Which layout is best for the money, on questions that the search never saw?"""
