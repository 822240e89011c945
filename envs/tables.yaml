# For the rules that load no model: stories, downloads, figures and tables.
channels: [conda-forge]
dependencies:
  - python=3.11.17
  - pip=26.2.1
  - pip:
      - chardet==7.8.0
      - filelock==4.7.0
      - huggingface-hub==2.8.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numpy==2.4.6
      - pandas==3.1.2
      - psutil==7.2.2
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - safetensors==0.8.0
      - scipy==1.17.1
      - seaborn==0.13.2
