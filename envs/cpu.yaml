# For `snakemake --sdm conda` in a checkout, whose own code the jobs import. Jobs that use no network run here.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - astropy-base>=7.2
  - casadi>=3.7
  - click>=8.2
  - h5py>=3.11
  - jinja2>=3.1
  - matplotlib-base>=3.9
  - numba>=0.64
  - numpy>=2.4.5
  - pandas>=2.3.3
  - pint-pulsar>=1.1
  - pyarrow>=19.0.1
  - pydantic>=2.11
  - python-calamine>=0.3
  - python-isal>=1.7
  - pyyaml>=6.0.3
  - regions>=0.10
  - safetensors>=0.6.1
  - scipy>=1.15
  - tabulate>=0.9
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - uproot>=5.7
  - xraydb>=4.5
