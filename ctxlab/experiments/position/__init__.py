"""What does the position of the evidence do to the answer, and where does the model look?"""
