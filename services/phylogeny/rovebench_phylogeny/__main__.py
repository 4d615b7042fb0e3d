from rovebench_phylogeny.app import SCHEMA, create_app
from rovebench_phylogeny.settings import PhylogenySettings
from rovebench_service.main import run_service

if __name__ == "__main__":
    run_service(SCHEMA, PhylogenySettings, create_app)
