"""For these documents and questions, which strategy wins, by how much, and at what cost?"""
