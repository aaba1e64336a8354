#!/bin/bash
# Written by `tuner launch slurm`.
{% for line in directives %}
#SBATCH {{ line }}
{% endfor %}

set -e
{% for line in setup %}
{{ line }}
{% endfor %}
cd {{ directory }}

# {{ purpose }}
exec {{ command }}
