# conda env create -f environment.yml, from the top of a checkout.
name: ctxlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - ipywidgets>=8.1,<9
  - jinja2>=3.1,<4
  - jupyterlab>=4.2,<5
  - matplotlib-base>=3.9,<4
  - numpy>=2.0,<3
  - pandas>=2.2,<4
  - pytorch>=2.8,<3
  - scipy>=1.13,<2
  # pip adds ctxlab with the rest of pyproject.toml's dependencies, anthropic and transformers among them.
  - pip:
      - -e .
