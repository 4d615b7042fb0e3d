from rovebench_leaderboard.app import create_app
from rovebench_leaderboard.settings import Settings
from rovebench_leaderboard.tables import SCHEMA
from rovebench_service.main import run_service

if __name__ == "__main__":
    run_service(SCHEMA, Settings, create_app)
