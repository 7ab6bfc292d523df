# Creates the RayJob `retrain` from `retrain-template`. Its fixed name prevents concurrent runs.
set -eu

case $(kubectl get rayjob retrain --ignore-not-found --output 'jsonpath={.metadata.name}:{.status.jobDeploymentStatus}') in
    "") ;;
    *:Complete | *:Failed | *:ValidationFailed) kubectl delete rayjob retrain ;;
    *) echo "Skipping this run, because the RayJob retrain has not finished."; exit ;;
esac

kubectl get rayjob retrain-template --output json |
    kubectl patch --local --filename - --output json --type json --patch '[
        {"op": "replace", "path": "/metadata", "value": {"name": "retrain"}},
        {"op": "replace", "path": "/spec/suspend", "value": false},
        {"op": "add", "path": "/status", "value": {}}
    ]' |
    kubectl create --filename - --validate=false
