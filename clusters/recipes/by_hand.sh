#!/bin/sh
# A cluster by hand, under TLS. In a folder that every machine shares:
#   by_hand.sh keys                    once
#   by_hand.sh scheduler HOST          on one machine, HOST being its address
#   by_hand.sh worker HOST             on each machine with GPUs
#   by_hand.sh run HOST pagerank ...   from any of them
set -eu
keys=$PWD/keys what=$1
if [ "$what" = keys ]; then  # whoever can read these can run code on the cluster
    mkdir -m 700 "$keys"
    exec openssl req -x509 -newkey rsa:3072 -nodes -days 90 -subj /CN=dask \
        -keyout "$keys/key.pem" -out "$keys/cert.pem"
fi
host=$2 port=${PORT:-8786}
shift 2

export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$keys/cert.pem"
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$keys/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$keys/key.pem"
done

# HTTP has no login, and some of Dask's pages act on the cluster, so only outcore's is served.
export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='["distributed.http.health"]'
private="--no-dashboard --dashboard-address 127.0.0.1:0"

# Plans keep to the budget, so Dask has nothing to spill.
case $what in
    scheduler) exec dask scheduler --protocol tls --host "$host" --port "$port" $private ;;
    worker) exec ${WORKER:-dask cuda worker} "tls://$host:$port" --memory-limit 0 $private "$@" ;;
    run) exec outcore "$@" --cluster "tls://$host:$port" ;;
esac
