"""Sphinx's settings. build.py prepares the pages."""

project = html_title = "Heddle"
extensions = ["breathe", "myst_parser"]
include_patterns = ["index.md", "docs/*.md", "cpp/*.md", "python/*.md"]
myst_heading_anchors = 4
highlight_language = "none"
smartquotes = False

breathe_default_project = "heddle"
breathe_default_members = ("members", "undoc-members")
breathe_show_include = False
suppress_warnings = ["duplicate_declaration.cpp"]  # each header opens the namespace again
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_copy_source = html_show_copyright = False
