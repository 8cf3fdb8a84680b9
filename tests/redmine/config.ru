# Fills an empty database, then serves Redmine. One process does both, as Rails is slow to start.
require "/usr/share/redmine/config/environment"

ActiveRecord::Migration.verbose = false
ActiveRecord::Base.transaction { ActiveRecord::Base.connection.migration_context.migrate }
ActiveRecord::Base.connection.schema_cache.clear!
ActiveRecord::Base.descendants.each(&:reset_column_information)
ActiveRecord::Base.connection.execute("PRAGMA journal_mode = WAL")

Redmine::DefaultData::Loader.load("en")
Setting.rest_api_enabled = "1"
Setting.login_required = "1"
Setting.notified_events = []
admin = User.find_by_login("admin")
admin.update_columns(must_change_passwd: false)
Token.create!(user: admin, action: "api").update_columns(value: ENV.fetch("REDMINE_API_KEY"))
# The API can't make these.
IssueCustomField.create!(name: "Customer", field_format: "string", is_for_all: true, trackers: Tracker.all)

run Rails.application
