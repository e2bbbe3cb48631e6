string id
