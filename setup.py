"""Packaging, for both pip and colcon."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "evseg_ros"
VERSION = Path(NAME, "__init__.py").read_text().split('__version__ = "')[1].split('"')[0]
SHARED = {
    "config": "*.*",
    "config/recipes": "*.yaml",
    "launch": "*.py",
    "models": "*.*",
    "resource": "*.*",
}
SIM = ["mujoco>=3.3", "trimesh>=4.6"]

setup(
    name=NAME,
    version=VERSION,
    description="Real-time instance masks and grasps from a DAVIS346 event camera",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={f"{NAME}.output": ["templates/*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *(
            (f"share/{NAME}/{folder}", sorted(map(str, Path(folder).glob(pattern))))
            for folder, pattern in SHARED.items()
        ),
    ],
    install_requires=[
        "dv-processing>=2.0",
        # It has no wheel for ARM Linux, and only Prophesee cameras need it.
        'evt3>=0.4; platform_machine != "aarch64"',
        "h5py>=3.6",
        "jinja2>=3.1",
        "lz4>=4",
        "mcap>=1.2",
        # onnx imports it, and this release takes over half a second to load.
        "ml-dtypes!=0.7.0",
        "numpy>=1.26",
        "onnx>=1.17",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.8",
        "pillow>=9",
        "pydantic>=2.5",
        "rosbags>=0.11",
        "ruamel.yaml>=0.17",
        "scipy>=1.11",
        "tqdm>=4.60",
        "transforms3d>=0.4.2",
        "zstandard>=0.20",
    ],
    extras_require={
        "sim": SIM,
        "train": [
            *SIM,
            "huggingface-hub",
            "onnxscript>=0.5",
            "safetensors",
            "timm>=1.0.9",
            "torch>=2.13",
            "torchvision",
        ],
        "label": ["torch>=2.13", "torchvision", "transformers>=5"],
        "test": ["hypothesis", "pytest"],
    },
    entry_points={
        "console_scripts": [
            "evseg = evseg_ros.cli.main:main",
            "grasp_seg = evseg_ros.nodes.main:main",
            "sim_cell = evseg_ros.offline.cell.main:main",
        ]
    },
)
