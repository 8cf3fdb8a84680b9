"""The demo's steps. Each one's code is printed, and then the same text is run.

Steps share their variables, and run in an empty temporary folder. They start with `url`
(the sample API's URL) and `show`, which prints a DataFrame.
"""

# The code of each step, by its title.
STEPS = {
    "Nested JSON in five pages: the records and the paging are found": """
        from rest_connector import Connection

        orders = Connection(base_url=url, resource_path="/orders")
        show(orders.read())
    """,
    "A row for each item of a list": """
        lines = orders.read(params={"status": "paid"}, explode="lines")
        show(lines[["id", "customer.zip", "lines.sku", "lines.quantity"]])
    """,
    "Paged XML: attributes become columns, and leading zeros stay": """
        catalog = Connection(base_url=url, resource_path="/catalog.xml")
        show(catalog.read())
    """,
    "A cursor is found by asking the server, and the report has its settings": """
        invoices = Connection(base_url=url, resource_path="/invoices",
                              auth="bearer", secret="demo-secret")
        frame = invoices.read()
        show(frame)
        print(frame.attrs["rest_connector"]["paging"])
    """,
    "A read is complete, or it says what is missing": """
        from rest_connector import IncompleteReadError

        try:
            invoices.replace(pagination="link_header").read()
        except IncompleteReadError as error:
            print(error)
    """,
    "A test checks each stage, and suggests settings to keep": """
        products = Connection(base_url=url, resource_path="/products/by-offset")
        report = products.test()
        print(report)
        print(len(products.replace(**report.suggested).read()), "products")
    """,
    "Writing a batch: a row that fails inside a 200 response is found": """
        import pandas as pd

        customers = Connection(base_url=url, resource_path="/customers",
                               method="POST", send_mode="batch")
        new = pd.DataFrame({"name": ["Ada", None, "Cy"], "address.zip": ["007", "10115", "80331"]})
        result = customers.write(new, on_error="continue")
        print(result)
        show(result.outcomes[["outcome", "response.id", "response.error"]])
        print(customers.write(result.failed_rows.assign(name="Bo")))
    """,
    "A sync into SQLite: the second run asks only for what has changed": """
        for run in (1, 2):
            print(orders.sync("sqlite:///shop.db", table="orders", primary_key="id",
                              incremental_field="updated_at", incremental_param="updated_since"))
    """,
    "A pipeline: tables side by side, with a child table and deletes": """
        from pathlib import Path
        from rest_connector import Pipeline

        Path("shop.toml").write_text(f'''
        format_version = 1
        target = "sqlite:///warehouse.db"

        [defaults]
        base_url = "{url}"
        primary_key = "id"

        [tables.orders]
        resource_path = "/orders"
        children = ["lines"]

        [tables.products]
        resource_path = "/products.csv"
        missing = "delete"
        ''')
        print(Pipeline.load("shop.toml").run())  # or: rest-connector run shop.toml
    """,
    "A push keeps an API in step with a table: the second run sends only what has changed": """
        people = pd.DataFrame({"name": ["Di", "Ed", "Fay"], "plan": ["free", "free", "pro"]})
        one = "/customers/{{remote_id}}"
        for rows in (people, people[1:].assign(plan="pro")):
            print(customers.replace(send_mode="row").push(
                rows, key="name", state="sqlite:///push.db", name="people", remote_id="id",
                update={"method": "PATCH", "resource_path": one},
                delete={"method": "DELETE", "resource_path": one}))
    """,
}
