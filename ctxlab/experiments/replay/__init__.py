"""What would recorded conversations have cost under each history policy?"""
