apiVersion: v2
name: capstan
description: A node autoscaler for Cluster API that can say why it did anything
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [autoscaling, cluster-api]
