"""The site is built from the repository's root, so that it holds the leaderboard too.

sphinx-build -W -c docs . site
"""

from importlib.metadata import version as version_of

project, author = "gatpos-bench", "The gatpos-bench contributors"
copyright, version = author, version_of("gatpos-bench")

root_doc = "docs/index"
include_patterns = ["*.md", "docs", "docs/**", "leaderboards", "leaderboards/**"]
include_patterns += ["examples", "examples/*", "examples/*/README.md"]
exclude_patterns = ["leaderboards/quick"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
# The leaderboard's own pages link to each other, and are too many for the sidebar.
suppress_warnings = ["toc.not_included"]

autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_default_options = {"members": True, "exclude-members": "model_config"}
napoleon_use_rtype = False

html_theme, html_title = "furo", project
html_extra_path = ["_root"]
html_show_sourcelink = html_copy_source = False
copybutton_exclude = ".linenos, .gp"


def setup(app):
    from pygments.lexers.special import TextLexer

    app.add_lexer("csv", TextLexer)
    app.connect("source-read", _with_literal_paths)


def _with_literal_paths(app, page, source):
    """A file such as ``cora%40links.md`` is linked as ``cora%2540links.md``, as a URL must be."""
    source[0] = source[0].replace("%25", "%")
