from glob import glob

from setuptools import find_packages, setup

setup(
    name="gmc_ros",
    version="0.1.0",
    description="Maps a building from one RGB camera and wheel odometry, and calibrates itself",
    license="Apache-2.0",
    python_requires=">=3.10",  # rclpy loads only in its distribution's Python, and Humble's is 3.10
    packages=find_packages(include=["gmc_ros*", "sim_bridge*"]),
    package_data={
        "gmc_ros": ["py.typed", "perception/floor.*", "adaptation/*/*.npz", "storage/*.j2"],
        "sim_bridge": ["*.json"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/gmc_ros"]),
        ("share/gmc_ros", ["package.xml"]),
        ("share/gmc_ros/launch", glob("launch/*.launch.py")),
        ("share/gmc_ros/config", glob("config/*.*")),
        ("share/gmc_ros/config/nav2", glob("config/nav2/*")),
        # Not entry points: those would run colcon's interpreter, which may lack torch.
        ("lib/gmc_ros", glob("libexec/*")),
    ],
    install_requires=[
        "click>=8",
        "eikonalfm>=0.9.9",
        "jinja2>=3",
        "matplotlib>=3.5",
        "lz4>=4",
        "mcap>=1.1",
        "numpy>=1.21",
        "onnxruntime>=1.16",
        "opencv-python-headless>=4.5",
        "pillow>=9",
        "pydantic>=2",
        "pyyaml>=5.4",
        "rosbags>=0.10.11",
        "safetensors>=0.4",
        "scipy>=1.8",
        "threadpoolctl>=3",
        "torch>=2.4",
        "tqdm>=4.60",
    ],
    extras_require={
        "sim": ["embreex>=2.17", "trimesh>=4.6"],
        "train": ["onnx", "transformers"],
        # The launch_pytest of Humble and Jazzy fails on a later pytest.
        "test": ["evo", "hypothesis", "psutil", "pytest", "pytest<8.4; python_version < '3.13'"],
        "dev": ["huggingface_hub", "mypy", "playwright", "pytest-xdist>=3.8", "ruff", "types-PyYAML"],
    },
    entry_points={"console_scripts": ["gmc = gmc_ros.cli.main:main"]},
)
