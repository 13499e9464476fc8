"""More passages bring the evidence in more often. Do they also drown it?"""
