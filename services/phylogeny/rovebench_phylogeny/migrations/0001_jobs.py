from rovebench_service.migrations import create_jobs_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_jobs_table("phylogeny_jobs")
