"""Does handing the reading to subagents beat one window, or a tool loop, as the documents grow in number?"""
