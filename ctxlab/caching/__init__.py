"""What a prompt cache reads, writes and costs."""
