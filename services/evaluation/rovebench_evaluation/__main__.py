from rovebench_evaluation.app import SCHEMA, create_app
from rovebench_evaluation.settings import EvaluationSettings
from rovebench_service.main import run_service

if __name__ == "__main__":
    run_service(SCHEMA, EvaluationSettings, create_app)
